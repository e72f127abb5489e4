"""How durations read, in the terminal and on the pages alike."""


def duration(ms: float) -> str:
    if ms >= 120_000:
        return f"{ms / 60_000:,.1f} min"
    return f"{ms / 1000:.2f} s" if abs(ms) >= 1000 else f"{ms:.{1 if abs(ms) < 10 else 0}f} ms"
