"""The features of early vision that Itti's method and the graph-based one both start from."""

import cv2
import numpy as np

GABORS = [cv2.getGaborKernel((9, 9), 2, angle, 7, 1, 0, cv2.CV_32F) for angle in np.arange(4) * np.pi / 4]
GABORS = [kernel - kernel.mean() for kernel in GABORS]


def intensity_and_opponents(rgb: np.ndarray) -> np.ndarray:
    """As (y, x, 3): intensity, red against green, and blue against yellow."""
    intensity = cv2.transform(rgb.astype(np.float32), np.full((1, 3), 1 / 765, np.float32))
    # Hue cannot be seen in the dark.
    gain = np.where(intensity > intensity.max() / 10, 1 / (255 * np.maximum(intensity, 1e-6)), np.float32(0))
    r, g, b = (band * gain for band in cv2.split(rgb))
    red, green, blue = (np.maximum(own - (a + c) / 2, 0) for own, a, c in ((r, g, b), (g, r, b), (b, r, g)))
    yellow = np.maximum((r + g) / 2 - np.abs(r - g) / 2 - b, 0)
    return cv2.merge([intensity, red - green, blue - yellow])


def with_orientations(level: np.ndarray) -> np.ndarray:
    """Four more bands: the intensity's response at 0, 45, 90 and 135 degrees."""
    return np.dstack([level, *(np.abs(cv2.filter2D(level[..., 0], -1, kernel)) for kernel in GABORS)])


def pyramid(rgb: np.ndarray, levels: int) -> list[np.ndarray]:
    result = [intensity_and_opponents(rgb)]
    while len(result) < levels:
        result.append(cv2.pyrDown(result[-1]))
    return result


def resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Band by band, since OpenCV averages no more than four."""
    if values.ndim == 3:
        return np.dstack([resized(values[..., band], shape) for band in range(values.shape[2])])
    method = cv2.INTER_AREA if shape[0] < len(values) else cv2.INTER_LINEAR
    return cv2.resize(values, (shape[1], shape[0]), interpolation=method)
