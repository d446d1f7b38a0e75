"""Tables for spreadsheets."""

import pandas as pd

_FORMULA = r"^([=+\-@\t\r])"


def as_csv(table: pd.DataFrame) -> str:
    """No text in it can be taken for a formula."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(
        **{name: table[name].astype("str").str.replace(_FORMULA, r"'\1", regex=True) for name in texts}
    )
    return table.set_axis(table.columns.astype(str).str.replace(_FORMULA, r"'\1", regex=True), axis=1).to_csv(
        index=False
    )
