"""A compiled graph of Ray's, whose edge hocket carries. Run it with: python examples/ray_graph.py"""

from typing import Any

import hocket.ray
import ray
import torch
from ray.dag import InputNode


class Stage:
    def encode(self, value: float) -> torch.Tensor:
        return torch.full((4,), value)

    def score(self, features: torch.Tensor) -> float:
        return float(features.sum())


def main() -> None:
    ray.init(include_dashboard=False)
    stage: Any = ray.remote(Stage)
    first, second = stage.remote(), stage.remote()
    transport = hocket.ray.Communicator([first, second])
    with InputNode() as value:
        features = first.encode.bind(value).with_tensor_transport(transport)
        graph = second.score.bind(features).experimental_compile()
    for number in (1, 10):
        print(f"{number} gives {ray.get(graph.execute(number))}")
    graph.teardown()


if __name__ == "__main__":
    main()
