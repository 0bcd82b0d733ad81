import pytest

from ingest.effects import guess


@pytest.mark.parametrize("tool", ["get_user", "listOrders", "search-flights", "Read", "mcp__crm__get_user", "think"])
def test_a_tool_that_plainly_looks_something_up_is_a_read(tool):
    assert guess(tool) == "read"


@pytest.mark.parametrize(
    "tool", ["get_or_create_user", "search_replace", "findOneAndDelete", "listen", "book", "search__purge", "退款", ""]
)
def test_any_other_tool_is_a_write(tool):
    assert guess(tool) == "write"


def test_a_setting_names_more_reads(settings):
    settings.AFTERLOG_READ_TOOLS = ["quote", "mcp__wiki__*"]

    assert [guess(tool) for tool in ("quote", "mcp__wiki__page", "WebFetch", "quote_and_book")] == [
        *["read"] * 3,
        "write",
    ]
