# What `cmake --install` puts beside the programs, and the Debian package made of it all.
include(CMakePackageConfigHelpers)

# ---- libkeymill, and the two ways to find it

target_include_directories(keymill INTERFACE "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
install(TARGETS keymill EXPORT keymill)
install(DIRECTORY client/include/ common/include/ TYPE INCLUDE)
install(DIRECTORY proto/keymill/v1 DESTINATION "${CMAKE_INSTALL_DATADIR}/keymill/proto/keymill")

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/keymill")
install(EXPORT keymill NAMESPACE keymill:: FILE keymill-config.cmake DESTINATION "${package_dir}")
write_basic_package_version_file(keymill-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/keymill-config-version.cmake" DESTINATION "${package_dir}")

# Paths start from the file itself, so that they hold under `cmake --install --prefix`.
file(RELATIVE_PATH includedir_from_pc "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
if(KEYMILL_SANITIZE) # The program, and not the library, has to bring a sanitizer's runtime.
    set(sanitizer_libs " -fsanitize=${KEYMILL_SANITIZE}")
endif()
configure_file(cmake/keymill.pc.in keymill.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/keymill.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# ---- The PKCS#11 module. With the prefix /usr, this is p11-kit's folder. install_generated.cmake registers it there.

install(TARGETS keymill-pkcs11 DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkcs11")

# ---- Manuals, and the files that name the programs or ask them for their options

install(DIRECTORY docs/ TYPE DOC OPTIONAL)
install(FILES CHANGELOG.md SECURITY.md deploy/debian/copyright TYPE DOC)
configure_file(cmake/install_generated.cmake.in install_generated.cmake @ONLY)
install(SCRIPT "${PROJECT_BINARY_DIR}/install_generated.cmake")
install(FILES deploy/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME keymill.conf)
install(FILES deploy/systemd/tmpfiles.conf DESTINATION lib/tmpfiles.d RENAME keymill.conf)
install(DIRECTORY deploy/systemd/examples DESTINATION "${CMAKE_INSTALL_DATADIR}/keymill")

# ---- cmake --build DIR --target package

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "Keymill")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "self-hosted key management service")
set(CPACK_PACKAGE_DESCRIPTION "Applications send it data to encrypt, decrypt or sign, and keys never leave it.
This package has the servers, kmsctl, libkeymill with its headers, and the PKCS#11 module.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# Coordinators need these to fetch the keys of a public issuer.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "postgresql")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "softhsm2")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${PROJECT_SOURCE_DIR}/deploy/debian/postinst"
                                       "${PROJECT_SOURCE_DIR}/deploy/debian/prerm"
                                       "${PROJECT_SOURCE_DIR}/deploy/debian/triggers")
include(CPack)
