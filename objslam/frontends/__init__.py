"""The command line, the viewer and the ROS 2 node."""
