from copy import deepcopy

import torch

from tigon_offline.runtime.adamw import AdamW


def test_it_steps_and_resumes_exactly_as_pytorchs_class_does():
    torch.manual_seed(0)
    ours = torch.nn.ModuleList(torch.nn.Linear(3, 3) for _ in range(3))
    theirs, betas = deepcopy(ours), (0.9, 0.98)

    def groups(layers):
        return [
            {"params": layers[:2].parameters(), "share": 1.0},
            {"params": [], "share": 2.0},
            {"params": layers[2].parameters(), "share": 0.4, "weight_decay": 0.3},
        ]

    optimiser = AdamW(groups(ours), 0.1, betas)
    reference = torch.optim.AdamW(groups(theirs), betas=betas, weight_decay=0.1, fused=True)
    for step in range(1, 7):
        inputs = torch.randn(4, 3)
        for layers in (ours, theirs):  # the first layer has no gradient at every other step
            sum(layer(inputs).square().sum() for layer in layers[step % 2 :]).backward()
        optimiser.step(0.01 * step)
        for group in reference.param_groups:
            group["lr"] = 0.01 * step * group["share"]
        reference.step()
        reference.zero_grad()
        state, optimiser = optimiser.state_dict(), AdamW(groups(ours), 0.1, betas)
        optimiser.load_state_dict(state)
    assert all(map(torch.equal, ours.parameters(), theirs.parameters()))
    moments = reference.state_dict()["state"]
    assert state.keys() == {f"{number}.{name}" for number in moments for name in moments[number]}
