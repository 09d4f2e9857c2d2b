import pyarrow as pa
import pytest

from ctrflow.data.io.partitions import list_parts, read_column, read_part, write_mappable_part
from ctrflow.data.short_strings import get_entry_indices


def write_categories(directory, part_index, category_count):
    texts = [*map(str, range(category_count)), None]
    write_mappable_part(directory, part_index, pa.table({"c": pa.array(texts).dictionary_encode()}))
    return texts


def test_parts_with_different_index_types_form_one_column(tmp_path):
    expected = [
        text
        for part_index, category_count in enumerate([3, 40_000, 200])
        for text in write_categories(tmp_path, part_index, category_count)
    ]
    assert len({read_part(path)["c"].type for path in list_parts(tmp_path)}) == 3
    assert read_column(tmp_path, "c").to_pylist() == expected


@pytest.mark.parametrize("category_count", [127, 128, 32_767, 32_768])
def test_index_type_has_room_for_the_null_entry(tmp_path, category_count):
    write_categories(tmp_path, 0, category_count)
    encoded = read_part(list_parts(tmp_path)[0])["c"].chunk(0)
    assert get_entry_indices(encoded).tolist() == list(range(category_count + 1))
