# The tap is the library that `onnxq capture` and `onnxq try` put into the user's program. It needs
# only the C library, and it is compiled into `target` as data, with its Python files, so that the
# command needs nothing beside it.
function(embed_tap target)
  set(folder ${PROJECT_SOURCE_DIR}/src/tap)
  set(tap_library ${PROJECT_BINARY_DIR}/generated/tap/libonnxq_tap.so)
  set(source ${PROJECT_BINARY_DIR}/generated/tap/files.cpp)
  configure_file(src/capture/tap_files.cpp.in ${source} @ONLY)
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
  if(NOT LINUX)
    return()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(onnxq_tap MODULE ${sources})
  set_target_properties(onnxq_tap PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/generated/tap
    CXX_VISIBILITY_PRESET hidden LINK_DEPENDS ${folder}/exports.map)
  target_include_directories(onnxq_tap PRIVATE src)
  target_compile_options(onnxq_tap PRIVATE -fno-sanitize=all)
  target_link_libraries(onnxq_tap PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(onnxq_tap PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc -s
    LINKER:--gc-sections,--version-script=${folder}/exports.map)
  compile_by_folder(onnxq_tap)
  # conda's compiler adds its own folder to the search path, which the user's program must not get.
  find_program(PATCHELF patchelf)
  if(PATCHELF)
    add_custom_command(TARGET onnxq_tap POST_BUILD COMMAND ${PATCHELF} --remove-rpath ${tap_library})
  endif()
  add_dependencies(${target} onnxq_tap)
  set_source_files_properties(${source} PROPERTIES
    OBJECT_DEPENDS "${tap_library};${folder}/sitecustomize.py;${folder}/session_hook.py")
endfunction()
