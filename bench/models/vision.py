"""ImageNet classifiers, and an image embedder."""

from bench.entry import Entry, Sample
from bench.models import hub
from bench.models.images import IMAGENET_MEAN, IMAGENET_STD, Images, centre_crop, to_tensor


def build_timm(name: str, entry: Entry, images: Images) -> None:
    import timm

    with hub.downloading(f"timm/{name}"):
        model = timm.create_model(name, pretrained=True)
    config = model.pretrained_cfg

    def sample(index: int) -> Sample:
        image = centre_crop(images.load(index), config["input_size"][-1], config["crop_pct"])
        return Sample({"image": to_tensor(image, config["mean"], config["std"])})

    entry.write_samples(sample, calibration=100, evaluation=300)
    hub.export_classifier(model, sample(0).feed, {0: "batch"}, entry.model)


def build_vit(entry: Entry, images: Images) -> None:
    import transformers

    repository = "google/vit-base-patch16-224"
    with hub.downloading(repository):
        model = transformers.AutoModelForImageClassification.from_pretrained(
            repository, attn_implementation="eager"
        )

    def sample(index: int) -> Sample:
        image = centre_crop(images.load(index), 224, kept_share=1)
        return Sample({"pixel_values": to_tensor(image, mean=[0.5], std=[0.5])})

    entry.write_samples(sample, calibration=32, evaluation=100)
    hub.export_classifier(model, sample(0).feed, {0: "batch"}, entry.model)


def build_dinov2(entry: Entry, images: Images) -> None:
    import transformers

    repository = "facebook/dinov2-small"
    with hub.downloading(repository):
        model = transformers.AutoModel.from_pretrained(repository, attn_implementation="eager")

    def sample(index: int) -> Sample:
        image = centre_crop(images.load(index), 224, kept_share=0.875)
        return Sample({"pixel_values": to_tensor(image, IMAGENET_MEAN, IMAGENET_STD)})

    entry.write_samples(sample, calibration=32, evaluation=100)
    hub.export_output(model, lambda out: out.last_hidden_state[:, :1], sample(0).feed, entry.model)
