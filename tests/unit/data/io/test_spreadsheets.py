"""Sheet selection in .xlsx workbooks."""

import pandas as pd
import pytest

from ctrflow.errors import InputError
from tests.support.tables import SITE_LOG, read_table


def test_workbook_is_read_from_the_only_sheet_with_the_columns(tmp_path):
    def write_workbook(**sheets):
        with pd.ExcelWriter(tmp_path / "log.xlsx") as writer:
            for name, frame in sheets.items():
                frame.to_excel(writer, sheet_name=name, index=False)

    write_workbook(notes=pd.DataFrame({"about": ["generated"]}), clicks=SITE_LOG)
    assert read_table(tmp_path / "log.xlsx", categorical=["site"])["site"] == list(SITE_LOG["site"])
    write_workbook(january=SITE_LOG[:31], february=SITE_LOG[31:])
    with pytest.raises(InputError, match="sheets 'january' and 'february' both"):
        read_table(tmp_path / "log.xlsx", categorical=["site"])
