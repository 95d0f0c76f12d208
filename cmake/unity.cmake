# Compiles each folder of a target as one unit. Most of a file's time goes to headers and templates
# that its neighbours need too, so this more than halves a full build. The price is that names in
# anonymous namespaces must be unique within a folder.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ONNXQ_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Three quarters of a release build's time goes to optimizing, and -O1 takes about half as long.
set(light_optimization $<$<CONFIG:Release>:-O1>)

# Compiles the named folders of `target` at -O1. They become a target of their own, with the same
# settings, because GCC uses a precompiled header only at the level that it was compiled at.
function(optimize_lightly target)
  list(JOIN ARGN "|" folders)
  get_target_property(sources ${target} SOURCES)
  set(light_sources ${sources})
  list(FILTER light_sources INCLUDE REGEX "/src/(${folders})/[^/]*$")
  list(REMOVE_ITEM sources ${light_sources})
  add_library(${target}_light OBJECT ${light_sources})
  set_property(TARGET ${target} PROPERTY SOURCES ${sources} $<TARGET_OBJECTS:${target}_light>)
  get_target_property(libraries ${target} LINK_LIBRARIES)
  target_link_libraries(${target}_light PRIVATE ${libraries})
  foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS PRECOMPILE_HEADERS)
    set_property(TARGET ${target}_light PROPERTY ${property} $<TARGET_PROPERTY:${target},${property}>)
  endforeach()
  target_compile_options(${target}_light PRIVATE ${light_optimization})
  compile_by_folder(${target}_light)
endfunction()
