import pyarrow as pa

from ctrflow.data.io.memory_reader import read_in_memory
from ctrflow.tasks.skills.config import PostingColumns
from ctrflow.tasks.skills.readers import read_posting_texts, select_posting_columns


def test_final_period_of_a_title_is_ignored():
    rows = [{"posting": 1, "title": title, "text": "SQL."} for title in ("Sr. Dev.", "Sr. Dev")]
    (batch,) = read_in_memory(rows, select_posting_columns(PostingColumns(), "utf-8"))
    actual = pa.table(read_posting_texts(batch, PostingColumns())).to_pylist()
    assert actual == [{"title": "Sr. Dev", "text": "SQL."}] * 2
