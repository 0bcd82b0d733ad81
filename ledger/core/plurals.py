"""Words that depend on a number."""


def noun(number: int, one: str, many: str = "") -> str:
    return one if number == 1 else many or one + "s"


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {noun(number, one, many)}"
