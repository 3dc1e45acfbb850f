"""Fine-tune a full-size VGG-16 in PyTorch, and run PyTorch's usual prediction loop, for own_model.py.

pytorch_model.py tune MODEL.pth TRAINING_FOLDER DEFAULT_WEIGHTS   a few steps; also writes MODEL.older.pth
pytorch_model.py predict MODEL.pth PHOTO_FOLDER                   each photo's probabilities
"""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from torchvision import datasets, models

CLASSES = 17
PREPARE = models.VGG16_Weights.IMAGENET1K_V1.transforms()


def tune(file, folder, default_weights):
    from safetensors.torch import load_file

    torch.manual_seed(0)
    with torch.device("meta"):
        model = models.vgg16()
    tensors = load_file(default_weights)
    for index, timm_name in (0, "pre_logits.fc1"), (3, "pre_logits.fc2"), (6, "head.fc"):
        tensors[f"classifier.{index}.weight"] = tensors.pop(f"{timm_name}.weight").flatten(1)
        tensors[f"classifier.{index}.bias"] = tensors.pop(f"{timm_name}.bias")
    model.load_state_dict(tensors, assign=True)
    model.classifier[6] = torch.nn.Linear(4096, CLASSES)
    model.features[:24].requires_grad_(False)  # block 5 and the head learn
    earlier = [*model.features.parameters(), *model.classifier[:6].parameters()]
    last = {"params": model.classifier[6].parameters(), "lr": 0.1}  # fast, since unsure answers would hide a gap
    optimizer = torch.optim.SGD([{"params": earlier}, last], lr=0.001)
    batches = torch.utils.data.DataLoader(datasets.ImageFolder(folder, PREPARE), batch_size=12, shuffle=True)
    for _, (images, classes) in zip(range(6), batches, strict=False):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), classes).backward()
        optimizer.step()
    torch.save(model.state_dict(), file)
    torch.save(model.state_dict(), file.with_suffix(".older.pth"), _use_new_zipfile_serialization=False)


def predict(file, folder):
    with torch.device("meta"):  # which spares it a random initialisation
        model = models.vgg16(num_classes=CLASSES)
    model.load_state_dict(torch.load(file), assign=True)
    model.eval()
    files = sorted(folder.iterdir())
    with torch.inference_mode():
        for start in range(0, len(files), 16):
            batch = torch.stack([PREPARE(Image.open(photo).convert("RGB")) for photo in files[start : start + 16]])
            for probabilities in model(batch).softmax(1):
                print(json.dumps(probabilities.tolist()))


{"tune": tune, "predict": predict}[sys.argv[1]](*map(Path, sys.argv[2:]))
