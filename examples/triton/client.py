"""A Triton client that knows nothing of Runnel. Prints each 20 ms frame's speech probability.

python client.py HOST:PORT RECORDING.wav
"""

import sys
import uuid
import wave

import numpy as np
import tritonclient.grpc as triton

FRAME = 320


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with wave.open(sys.argv[2]) as recording:
        if recording.getparams()[:3] != (1, 2, 16000):
            sys.exit("expected one channel of 16-bit samples at 16 kHz")
        samples = np.frombuffer(recording.readframes(-1), np.int16).astype(np.float32) / 32768
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, 1, FRAME)

    sequence = str(uuid.uuid4())
    with triton.InferenceServerClient(sys.argv[1]) as client:
        for index, frame in enumerate(frames):
            audio = triton.InferInput("audio", frame.shape, "FP32")
            audio.set_data_from_numpy(frame)
            result = client.infer(
                "vad",
                [audio],
                sequence_id=sequence,
                sequence_start=index == 0,
                sequence_end=index == len(frames) - 1,
            )
            print(f"{result.as_numpy('speech').item():.5f}")


if __name__ == "__main__":
    main()
