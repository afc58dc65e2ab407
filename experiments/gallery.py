"""Copies the experiments' figures into docs/images, small enough to keep in the repository."""

from pathlib import Path

from PIL import Image

root = Path(__file__).parent.parent
(root / "docs/images").mkdir(exist_ok=True)
for source in sorted((root / "experiments/figures").glob("*.png")):
    image = Image.open(source).convert("RGB")
    image = image.resize((image.width * 2 // 3, image.height * 2 // 3), Image.Resampling.LANCZOS)
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        root / "docs/images" / source.name, optimize=True
    )
