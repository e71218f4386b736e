import math

import torch

from disvae_cli.core.steering.pose import Pose


def test_a_symmetric_object_has_one_pose_in_any_batch():
    generator, pictures = torch.Generator().manual_seed(0), torch.zeros(70, 32, 32, 1)
    for picture in pictures:
        x, y = torch.randint(12, 20, (2,), generator=generator)
        width, height = torch.randint(3, 6, (2,), generator=generator)
        picture[y - height : y + height, x - width : x + width] = 1
    pose = Pose(["rotation", "shift", "scale", "flip"], (32, 32, 1)).eval()
    drawn = pictures.roll(1, 0) * torch.rand(pictures.shape, generator=generator)

    def codes(rows):
        frame = pose.frame(pictures[rows])
        return pose.code(frame, *pose.match(drawn[rows], pictures[rows], frame))

    alone = torch.cat([codes([row]) for row in range(70)])
    torch.testing.assert_close(codes(slice(None)), alone, atol=1e-3, rtol=0)
    angles, mirrored = pose.match(drawn, pictures, pose.frame(pictures))
    assert (angles < math.pi).all() and not mirrored.any()  # the first of a rectangle's equal poses
