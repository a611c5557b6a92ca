"""A small convolutional network from ONNX, with the client and the server in folders of their own.

It needs torch, onnxscript and scikit-learn, and makes `client` and `server` in the current folder.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn


def ringfold(party: str, command: str) -> None:
    """Runs a command in the folder of `party`."""
    print(f"{party}$ ringfold {command}", flush=True)
    subprocess.run([sys.executable, "-m", "ringfold", *command.split()], cwd=party, check=True)


for party in ("server", "client"):
    Path(party).mkdir(exist_ok=True)

digits = load_digits()
images, labels = torch.tensor(digits.images[:, None] / 16).float(), torch.tensor(digits.target)
torch.manual_seed(0)
features = [nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.SiLU(), nn.AvgPool2d(2)]
network = nn.Sequential(*features, nn.Flatten(), nn.Linear(64, 10))
optimizer = torch.optim.Adam(network.parameters(), 0.02)
for _ in range(60):
    optimizer.zero_grad()
    torch.autograd.backward(nn.functional.cross_entropy(network(images[:500]), labels[:500]))
    optimizer.step()
# Export it for one image: the compiler makes the batches.
torch.onnx.export(network.eval(), (images[:1],), "server/digits.onnx", verbose=False)
np.save("server/examples.npy", images[:100].numpy())
np.save("client/images.npy", images[600:608].numpy())

ringfold("server", "compile digits.onnx --examples examples.npy --tolerance 0.02 -o model.rf")
shutil.copy("server/model.client.json", "client")

keys = "model.client.json --secret-key secret.key"
ringfold("client", f"keygen {keys} --evaluation-keys eval.keys")
ringfold("client", f"encrypt {keys} --input images.npy -o x.ct")
shutil.copy("client/eval.keys", "server")
shutil.copy("client/x.ct", "server")

ringfold("server", "eval model.rf --evaluation-keys eval.keys --input x.ct -o y.ct")
shutil.copy("server/y.ct", "client")

ringfold("client", f"decrypt {keys} --input y.ct --output scores.npy")
scores = np.load("client/scores.npy")
np.testing.assert_allclose(scores, network(images[600:608]).detach(), rtol=0, atol=0.02)
print("read", scores.argmax(1), "and the labels are", labels[600:608].numpy())
