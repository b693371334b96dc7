"""The ROS 2 node. Only `objslam ros` imports it, since it needs rclpy."""
