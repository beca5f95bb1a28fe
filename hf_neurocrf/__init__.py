"""Linear-chain CRF heads as native Transformers models.

Importing the package registers its models with Transformers' Auto classes and `pipeline`, whichever of the two is
imported first. Each name is loaded when it is first used, so `from hf_neurocrf import CRF` needs only torch.
"""

from importlib import import_module
from importlib.util import find_spec
from threading import RLock
from typing import Any

import lazy_loader
import wrapt

__version__ = "0.3.0"

# The public names are listed in __init__.pyi, which editors and type checkers read too.
_load_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_LOADING = RLock()  # two threads that imported Transformers and our models at once could deadlock


def __getattr__(name: str) -> Any:
    with _LOADING:
        if name not in __all__ and name.isidentifier() and name[0] != "_" and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        return _load_name(name)


# Each hook runs as soon as its module has been imported, or now if it already has.
wrapt.register_post_import_hook(lambda _: import_module("hf_neurocrf.models.auto"), "transformers")
wrapt.register_post_import_hook(lambda _: import_module("hf_neurocrf.inference.pipeline"), "transformers.pipelines")
wrapt.register_post_import_hook("hf_neurocrf.hub.privacy:guard_the_trainer", "transformers.trainer")
