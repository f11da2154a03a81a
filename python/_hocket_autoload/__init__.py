"""Makes "hocket" a back end name in PyTorch releases that have no entry point for back ends.

Every `import torch` runs this, and would fail with it. So it stands outside the package, and hocket is
imported only when a group asks for it.
"""

import sys
from typing import Any


def _create(options: Any, backend_options: object) -> Any:
    import hocket.torch._creation

    return hocket.torch._creation.create(options, backend_options)


def register() -> None:
    backend = getattr(sys.modules.get("torch.distributed"), "Backend", None)
    if backend and not hasattr(backend, "_ensure_backend_registered"):
        backend.register_backend("hocket", _create, extended_api=True, devices=["cpu", "cuda"])
