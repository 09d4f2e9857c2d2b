"""Run the data steps of a sharded pipeline in one process."""

import shutil

from ctrflow.config.data import SampleConfig, SplitConfig
from ctrflow.data.encoded_shards import link_encoded_shards
from ctrflow.data.shards import write_shard
from ctrflow.data.splitting import write_split
from ctrflow.tasks.classification import sharded_preprocessing
from ctrflow.tasks.classification.config import PreprocessConfig
from ctrflow.tasks.registry import get_task

DEFAULT_CONFIGS = {
    "sample": SampleConfig(),
    "split": SplitConfig(),
    "preprocess": PreprocessConfig(),
}


def write_shards(source, directory):
    """Return each shard's directory, which has `rows` and `keys`, in reverse order."""
    directories = [directory / f"shard_{index}" for index in range(len(source.list_shards()))]
    for shard, path in zip(source.list_shards(), directories, strict=True):
        path.mkdir(parents=True)
        write_shard(shard, path / "rows", path / "keys")
    return directories[::-1]


def run_sharded_steps(source, directory, **configs):
    """Write `sample`, `split`, `encoder`, `profile`, and all the shards' rows as `encoded`."""
    configs = DEFAULT_CONFIGS | configs
    shards = write_shards(source, directory)
    sample, split, fitted, merged = (
        directory / name for name in ("sample", "split", "fitted", "merged")
    )

    def collect_outputs(name):
        return [shard / name for shard in shards]

    sample_step = get_task("classify").get_sample_step()
    sample_step.write_sample(source, configs["sample"], sample, collect_outputs("keys"))
    write_split(sample, configs["split"], split)
    for shard in shards:
        sharded_preprocessing.write_shard_counts(shard / "rows", split, shard / "counts")
    sharded_preprocessing.write_fitted_encoder(
        sample, split, collect_outputs("counts"), configs["preprocess"], fitted
    )
    for shard in shards:
        sharded_preprocessing.write_encoded_shard(
            shard / "rows", split, fitted, shard / "encoded", shard / "statistics"
        )
    outputs = (merged, directory / "encoder", directory / "profile")
    sharded_preprocessing.write_merged_outputs(
        sample, split, fitted, collect_outputs("statistics"), *outputs
    )
    with link_encoded_shards(merged, collect_outputs("encoded")) as encoded:
        shutil.copytree(encoded, directory / "encoded")
    return directory
