if(ONNXQ_CROSS)
  include(${PROJECT_SOURCE_DIR}/cmake/cross/python.cmake)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)

nanobind_add_module(_core STABLE_ABI NB_DOMAIN onnxq NB_SUPPRESS_WARNINGS module.cpp samples.cpp)
target_link_libraries(_core PRIVATE onnxq_core fmt::fmt)
compile_by_folder(_core)
get_target_property(nanobind_library _core LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w)
# Debian's pyconfig.h includes a file from /usr/include, where conda's compiler does not look.
if(Python_INCLUDE_DIRS MATCHES "^/usr/include")
  target_compile_options(${nanobind_library} PUBLIC -idirafter/usr/include)
endif()

# build/python is an importable package, for the tests.
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/onnxq)
file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  onnxq/*.py onnxq/*.pyi)
foreach(name IN LISTS package_files)
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
endforeach()

# The wheel's native half, with every library that the environment supplied.
install(TARGETS _core DESTINATION onnxq COMPONENT python EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:onnxq_cli> DESTINATION onnxq/bin COMPONENT python EXCLUDE_FROM_ALL)
set(package [["${CMAKE_INSTALL_PREFIX}/onnxq"]])
if(ONNXQ_CROSS)
  bundle_libraries("cross ${package} \"${ONNXQ_CROSS}\"" COMPONENT python EXCLUDE_FROM_ALL)
elseif(NOT ONNXQ_SYSTEM_DEPENDENCIES)
  bundle_libraries("wheel ${package}" COMPONENT python EXCLUDE_FROM_ALL)
endif()
