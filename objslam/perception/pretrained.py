"""Large published models, which are fetched on first use or read from a folder. No frame loop runs them."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from objslam.errors import InputError
from objslam.perception.device import best_device, fastest_type

INSTALL = "pip install 'objslam[names]'"


def load_pretrained(architecture: str, preparer: str, repository: str, folder: Path | None) -> tuple[Any, Any]:
    """A model and its tokenizer or processor, by the names of their classes in `transformers`."""
    if find_spec("transformers") is None:
        raise InputError(f"{repository} needs the transformers library; run `{INSTALL}`")
    if folder and not (folder / "config.json").is_file():
        raise InputError(f"{folder}: has no config.json; name a folder with the files of {repository}")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device, source = best_device(), str(folder or repository)

    def load(offline: bool) -> tuple[Any, Any]:
        model, report = getattr(transformers, architecture).from_pretrained(
            source, dtype=fastest_type(device), local_files_only=offline, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError("these are another model's weights")
        return model.to(device).eval(), getattr(transformers, preparer).from_pretrained(
            source, local_files_only=offline
        )

    try:
        try:
            return load(offline=True)  # asking the hub first would make every use without a network wait
        except (OSError, TypeError):
            return load(offline=False)
    except ImportError as error:
        raise InputError(f"{repository} needs a library that is missing; run `{INSTALL}`") from error
    except Exception as error:  # the hub's client and the readers raise whatever they run into
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{source}: cannot be loaded ({cause}); name a copy of {repository} with --model") from error
