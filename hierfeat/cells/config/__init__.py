"""From text to a checked cell: overrides, Hydra's composition, and each option's checks."""

from hierfeat.cells.config.composer import CONFIG_ERRORS, Composer, config_error
from hierfeat.cells.config.overrides import parse_overrides
from hierfeat.cells.host.process import extend_import_path

__all__ = ["CONFIG_ERRORS", "Composer", "config_error", "extend_import_path", "parse_overrides"]
