"""Stage 4, optional: train the network whose outputs a tree takes as its inputs."""
