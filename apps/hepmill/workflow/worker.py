"""Run one task from its task file: `python -m hepmill.workflow.worker ATTEMPT/task.json`."""

import os
import sys

from hepmill.execution.task_runner import main

if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # the artifact is published; unloading TensorFlow would only add time
