from typing import List

from ctrflow.components import step


@step
def divide(source: str) -> List[str]:
    """List the shards. This is not in `plan`: KFP's local runners loop over one output per step."""
    from ctrflow.config.data import Source
    from ctrflow.steps.parameters import serialize_parameter
    from ctrflow.steps.termination import write_termination_message

    with write_termination_message():
        shards = Source.model_validate_json(source).list_shards()
        return [serialize_parameter(shard) for shard in shards]
