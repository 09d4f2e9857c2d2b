"""The data steps alone, with their defaults. Usage: python -m benchmarks.encode FILE DIRECTORY"""

import sys
from pathlib import Path

from ctrflow.runners.gc_freeze import freeze_gc

with freeze_gc():  # As the commands do.
    from ctrflow.config.data import DataConfig, SampleConfig, SplitConfig
    from ctrflow.data.sampling import fingerprint_click_log, write_sample
    from ctrflow.data.splitting import write_split
    from ctrflow.tasks.classification.config import PreprocessConfig
    from ctrflow.tasks.classification.preprocessing import write_encoded_splits


def encode(path: str, directory: Path, split_seed: int = SplitConfig().seed) -> Path:
    names = ("sample", "split", "encoded", "encoder", "profile")
    sample, split, *outputs = (directory / name for name in names)
    write_sample(fingerprint_click_log(DataConfig(path=path)), SampleConfig(), sample)
    write_split(sample, SplitConfig(seed=split_seed), split)
    write_encoded_splits(sample, split, PreprocessConfig(), *outputs)
    return outputs[0]


if __name__ == "__main__":
    encode(sys.argv[1], Path(sys.argv[2]))
