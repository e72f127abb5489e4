from .references import load_object as load_object
