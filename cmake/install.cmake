# What `cmake --install` gives: the command, the public headers, and a shared library that keeps its
# dependencies to itself, for `find_package(onnxq)`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(CONFIGURE OUTPUT generated/empty.cpp CONTENT "")
add_library(onnxq SHARED ${PROJECT_BINARY_DIR}/generated/empty.cpp)
add_library(onnxq::onnxq ALIAS onnxq)
# To Ninja, the name `onnxq` means the command, which has it as its file name.
add_custom_target(onnxq_library DEPENDS onnxq)
set_target_properties(onnxq PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(onnxq PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,onnxq_core>)
target_compile_features(onnxq INTERFACE cxx_std_20)
target_include_directories(onnxq INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# A program from an older compiler must load this C++ library rather than its own.
cmake_path(GET png_LIBRARY PARENT_PATH dependency_folder)
string(COMPARE EQUAL ${dependency_folder} ${PROJECT_SOURCE_DIR}/.deps/dev/lib is_bundled)
if(EXISTS ${dependency_folder}/libstdc++.so.6)
  set(installed_folder ${dependency_folder})
  if(is_bundled)
    set(installed_folder $<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/onnxq)
  endif()
  target_link_libraries(onnxq INTERFACE $<BUILD_INTERFACE:${dependency_folder}/libstdc++.so.6>
    $<INSTALL_INTERFACE:${installed_folder}/libstdc++.so.6>)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/onnxq)
install(TARGETS onnxq EXPORT onnxq)
install(TARGETS onnxq_cli)
install(DIRECTORY include/onnxq TYPE INCLUDE)
install(EXPORT onnxq FILE onnxqConfig.cmake NAMESPACE onnxq:: DESTINATION ${package_folder})
write_basic_package_version_file(onnxqConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/onnxqConfigVersion.cmake DESTINATION ${package_folder})
# The checkout's environment may be deleted, so the tree gets its own libraries and ONNX Runtime.
if(is_bundled AND LINUX)
  set(prefix [[$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}]])
  bundle_libraries("tree \"${prefix}/${CMAKE_INSTALL_BINDIR}/onnxq\"
    \"${prefix}/${CMAKE_INSTALL_LIBDIR}/$<TARGET_FILE_NAME:onnxq>\"
    \"${default_runtime}\" ${installed_runtime}")
endif()
