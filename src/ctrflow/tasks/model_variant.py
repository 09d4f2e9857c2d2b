"""Base classes that validate a task's variants and `network` settings against its registry."""

from typing import Any, ClassVar

from pydantic import ConfigDict, Field, ValidationError, create_model, model_validator

from ctrflow.config.base import BaseConfig
from ctrflow.config.validation import describe_validation_error
from ctrflow.config.variant import BaseVariant
from ctrflow.errors import InputError
from ctrflow.tasks.model_registry import ModelRegistry, PluginInfo
from ctrflow.tasks.model_spec import ModelSpec


class BaseNetworkConfig(BaseConfig):
    """A subclass's fields are the shared settings. Any other key must be a model's section."""

    model_config = ConfigDict(extra="allow")
    registry: ClassVar[ModelRegistry[Any]]

    @model_validator(mode="before")
    @classmethod
    def _validate_model_sections(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {
            key: value if key in cls.model_fields else cls._validate_section(str(key), value)
            for key, value in data.items()
        }

    @classmethod
    def _validate_section(cls, name: str, value: Any) -> BaseConfig:
        config_class = cls.registry[name].config_class if name in cls.registry else None
        if config_class is None:
            raise ValidationError.from_exception_data(
                cls.__name__, [{"type": "extra_forbidden", "loc": (name,), "input": value}]
            )
        # The recipe's schema lacks this section, so an error is described from one that has it.
        network_fields: dict[str, Any] = {name: config_class}
        schema = create_model("Recipe", network=create_model("Network", **network_fields))
        try:
            recipe: Any = schema.model_validate({"network": {name: value}})
        except ValidationError as error:
            raise ValueError(describe_validation_error(error, schema)) from error
        section: BaseConfig = getattr(recipe.network, name)
        return section


class RegisteredVariant(BaseVariant):
    """A variant whose `model` is in `registry`."""

    registry: ClassVar[ModelRegistry[Any]]

    network: BaseNetworkConfig
    plugin: PluginInfo | None = Field(default=None, exclude_if=lambda plugin: plugin is None)
    """Set on creation, so that cache keys, checkpoint keys and saved models include it."""

    @model_validator(mode="before")
    @classmethod
    def _resolve_model(cls, data: Any) -> Any:
        """Validate the model's name, and add its plugin and its section's defaults."""
        if not (isinstance(data, dict) and isinstance(name := data.get("model"), str)):
            return data
        if data.get("plugin") and name not in cls.registry:
            plugin = PluginInfo.model_validate(data["plugin"])
            raise InputError(
                f"model '{name}' requires the plugin {plugin.distribution}=={plugin.version}, "
                "which is not installed"
            )
        if name not in cls.registry.builtins:  # Built-in models need no entry point scan.
            name = cls.registry.validate_name(name)
        resolved = data | {"model": name}
        resolved["plugin"] = data.get("plugin") or cls.registry.get_plugin_info(name)
        if cls.registry[name].config_class:
            network_class: Any = cls.model_fields["network"].annotation
            if name in network_class.model_fields or hasattr(network_class, name):
                raise InputError(f"model '{name}' must be renamed: network.{name} is reserved")
            resolved["network"] = {name: {}} | dict(data.get("network", {}))
        return resolved

    @classmethod
    def uses_setting(cls, model: str, key: str) -> bool:
        spec: ModelSpec = cls.registry[model]
        return spec.reads_setting(key)

    @property
    def spec(self) -> ModelSpec:
        spec: ModelSpec = self.registry[self.model]
        return spec

    @property
    def distributions(self) -> tuple[str, ...]:
        """The distributions that a saved model requires in addition to those of its task."""
        return (self.plugin.distribution,) if self.plugin else ()

    def get_model_config(self) -> Any:
        """Return `network.<model>`, an instance of the spec's `config_class`."""
        return getattr(self.network, self.model)
