"""Reports, read back as a user's script would read them."""

import base64
import gzip
import json
import re

import mudabench

PACKED = re.compile(r'data:application/gzip;base64,([^"]*)')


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


def unpacked(page):
    """The HTML with its compressed part written out, a line for each value and each line of markup."""

    def written_out(found):
        frames, structure, run = json.loads(gzip.decompress(base64.b64decode(found[1])))
        figures = iter(run.split())

        def lines(part):
            if isinstance(part, int):
                return [re.sub(r"[0-9]+\.[0-9]+", lambda _: next(figures), frames[part])]
            if isinstance(part, dict):
                return [line for key, value in part["pairs"] for line in (key, *lines(value))]
            return [line for each in part for line in lines(each)]

        return "\n".join(lines(structure))

    return PACKED.sub(written_out, page)


def leaderboard(**options):
    """The only one, by method."""
    [table] = tables("leaderboard", **options)
    return {method: row for (_, method), row in table.items()}
