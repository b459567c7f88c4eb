"""Stage 4, optional: train the network whose scores a tree takes as its inputs."""
