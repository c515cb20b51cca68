"""A video pipeline on OpenCV's OpenCL kernels: python opencv_pipeline.py WIDTH HEIGHT FRAMES."""

import sys
import time

import cv2
import numpy as np

WARM_UP = 3


def processed(frame: np.ndarray) -> np.ndarray:
    height, width, _ = frame.shape
    gray = cv2.cvtColor(cv2.UMat(frame), cv2.COLOR_BGR2GRAY)
    smooth = cv2.bilateralFilter(gray, 9, 50, 50)
    edges = cv2.Canny(cv2.GaussianBlur(smooth, (5, 5), 1.2), 30, 90)
    thick = cv2.dilate(edges, np.ones((3, 3), np.uint8))
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), 20, 1)
    return cv2.medianBlur(cv2.warpAffine(thick, turn, (width, height)), 5).get()


def main() -> None:
    width, height, count = map(int, sys.argv[1:])
    if not cv2.ocl.useOpenCL():
        sys.exit("OpenCV found no OpenCL device.")
    coarse = np.random.default_rng(0).integers(0, 256, (4, height // 40, width // 40, 3), np.uint8)
    frames = [cv2.resize(one, (width, height), interpolation=cv2.INTER_NEAREST) for one in coarse]
    for number in range(-WARM_UP, count):
        if number == 0:
            began = time.perf_counter()
        result = processed(frames[number % len(frames)])
    print(f"{count / (time.perf_counter() - began):.1f} frames a second, mean {result.mean():.4f}")


if __name__ == "__main__":
    main()
