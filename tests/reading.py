"""Reports, read back as a user's script would read them."""

import json

import mudabench


def tables(kind, **options):
    """Each table of a kind, as its rows' entries by heading, keyed by the row's leading names."""
    report = json.loads(mudabench.write_report(format="json", **{"selection": "last"} | options))
    return [
        {
            tuple(entry["text"] for entry in row[: 3 if kind in ("shift", "grid") else 2]): dict(
                zip(table["header"], row, strict=True)
            )
            for row in table["rows"]
        }
        for table in report["tables"]
        if table["kind"] == kind
    ]


def leaderboard(**options):
    """The only one, by method."""
    [table] = tables("leaderboard", **options)
    return {method: row for (_, method), row in table.items()}
