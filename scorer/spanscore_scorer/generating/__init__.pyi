from .sources import Source as Source
from .sources import sources_in_documents as sources_in_documents
from .sources import sources_in_traces as sources_in_traces
from .writing import Generated as Generated
from .writing import generate_goldens as generate_goldens
