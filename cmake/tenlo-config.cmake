# Read by find_package(tenlo). It defines tenlo::tenlo, tenlo::static and tenlo::command.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/tenlo-targets.cmake)
