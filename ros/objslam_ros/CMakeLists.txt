cmake_minimum_required(VERSION 3.20)
project(objslam_ros)

find_package(ament_cmake REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  srv/Find.srv srv/Grasps.srv srv/Hold.srv srv/Placements.srv
  DEPENDENCIES geometry_msgs
)
install(DIRECTORY launch rviz DESTINATION share/${PROJECT_NAME})

ament_export_dependencies(rosidl_default_runtime)
ament_package()
