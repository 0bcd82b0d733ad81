import pytest

from ledger.core.protocol.answers import Document, Flat


@pytest.mark.parametrize("kind", Flat.__subclasses__())
@pytest.mark.parametrize("value", [None, 0, "", [], "word"])
def test_a_flat_answer_has_the_fields_that_pydantic_would_give(kind, value):
    optional = [name for name, field in kind.model_fields.items() if field.default is None]
    answer = kind.model_construct(**dict.fromkeys(optional, value))
    assert list(answer.fields().items()) == list(Document.fields(answer).items())
