"""One KFP component per step, shared by all tasks. Each converts artifacts to paths.

KFP serializes only a function's source, so a component's imports are inside its body. The `task`
parameter is a constant of the compiled pipeline, because KFP's local runners overwrite every
step output that enters a loop as a parameter with the loop's item.
"""

from kfp import dsl

# The pipeline sets each step's actual image. Previews would copy users' rows into KFP's metadata.
step = dsl.component(base_image="ctrflow-steps", install_kfp_package=False, artifact_previews=False)
