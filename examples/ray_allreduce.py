"""Two Ray actors average their gradients. Run it with: python examples/ray_allreduce.py"""

from typing import Any

import hocket.ray as collective  # instead of: import ray.util.collective as collective
import numpy as np
import ray


class Trainer:
    def step(self) -> list[float]:
        gradient = np.full(4, collective.get_rank(), np.float32)
        collective.allreduce(gradient)
        return [float(total) / collective.get_collective_group_size() for total in gradient]

    def finish(self) -> None:
        collective.destroy_collective_group()


def main() -> None:
    ray.init(include_dashboard=False)
    trainers: list[Any] = [ray.remote(Trainer).remote() for _ in range(2)]
    collective.create_collective_group(trainers, world_size=2, ranks=[0, 1])
    for rank, mean in enumerate(ray.get([trainer.step.remote() for trainer in trainers])):
        print(f"rank {rank}: mean gradient {mean}")
    ray.get([trainer.finish.remote() for trainer in trainers])


if __name__ == "__main__":
    main()
