# Components: `command` is what runs, `development` what other CMake projects use, and `debian` what
# only the .deb holds.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Runnel)

# runnel_export(NAME TARGETS TARGET... HEADERS FILE...) installs each runnel_X as Runnel::X.
function(runnel_export name)
  cmake_parse_arguments(ARG "" "" "TARGETS;HEADERS" ${ARGN})
  foreach(target ${ARG_TARGETS})
    string(REPLACE runnel_ "" short_name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${short_name})
  endforeach()
  install(TARGETS ${ARG_TARGETS} EXPORT ${name} ARCHIVE COMPONENT development
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/runnel)
  install(EXPORT ${name} NAMESPACE Runnel:: DESTINATION ${package_dir} COMPONENT development)
  foreach(header ${ARG_HEADERS})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/runnel/${folder}
            COMPONENT development)
  endforeach()
endfunction()

runnel_export(engine TARGETS runnel_engine
  HEADERS engine/explain.h engine/model.h engine/model_info.h engine/model_options.h engine/precision.h engine/tensor.h
          engine/wording.h)
runnel_export(pipeline TARGETS runnel_pipeline
  HEADERS pipeline/checkpoint.h pipeline/chunk.h pipeline/description.h pipeline/named_state.h
          pipeline/on_update.h pipeline/origin.h pipeline/resumption.h pipeline/served_model.h
          pipeline/stream_batch.h pipeline/stream_memory.h pipeline/stream_start.h
          pipeline/triton_settings.h)
write_basic_package_version_file(RunnelConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/RunnelConfig.cmake cmake/EngineDependencies.cmake
              ${PROJECT_BINARY_DIR}/RunnelConfigVersion.cmake
        DESTINATION ${package_dir} COMPONENT development)
if(NOT RUNNEL_SERVICE)
  return()
endif()

runnel_export(client TARGETS runnel_client runnel_proto 
  HEADERS client/cpp/client.h client/cpp/keyed.h client/cpp/stream_list.h pipeline/keys/outcome.h)
# Otherwise CMake pads the search path with an empty entry, which means the current folder.
set_target_properties(runnel PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS runnel COMPONENT command)
install(FILES examples/vad/vad.onnx DESTINATION ${CMAKE_INSTALL_DATADIR}/runnel/models
        COMPONENT command)
install(FILES examples/vad/speech.wav proto/runnel/v1/runnel.proto
        DESTINATION ${CMAKE_INSTALL_DATADIR}/runnel COMPONENT command)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/runnel RENAME copyright
        COMPONENT command)
install(FILES deploy/debian/runnel.service DESTINATION /lib/systemd/system
        COMPONENT debian EXCLUDE_FROM_ALL)
install(FILES deploy/debian/runnel.yaml DESTINATION /etc/runnel COMPONENT debian EXCLUDE_FROM_ALL)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_PACKAGE_NAME runnel)
  set(CPACK_PACKAGE_CONTACT "The Runnel project")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_COMPONENTS_ALL command debian)
  set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION net)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm)
  list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/debian/)
  include(CPack)
endif()
