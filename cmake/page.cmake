# Joins the files of src/view/html/page into one HTML text, and that into the program.
function(embed_flame_page)
  set(folder ${CMAKE_SOURCE_DIR}/src/view/html/page)
  # They become one module, so a file comes after those that it imports.
  set(scripts dom model format selection search tree colours flame timeline table details main)

  set(inputs ${folder}/page.html ${folder}/page.css)
  file(READ ${folder}/page.html page)
  file(READ ${folder}/page.css style)
  foreach(name ${scripts})
    list(APPEND inputs ${folder}/${name}.js)
    file(READ ${folder}/${name}.js text)
    string(REGEX REPLACE "\nimport [^;]*;" "" text "${text}")
    string(APPEND script "${text}")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})
  string(REPLACE "<link rel=\"stylesheet\" href=\"page.css\">" "<style>\n${style}</style>" page "${page}")
  string(REPLACE " src=\"main.js\">" ">\n${script}" page "${page}")

  set(joined ${CMAKE_BINARY_DIR}/flame_page.html)
  set(output ${CMAKE_BINARY_DIR}/flame_page_template.c)
  file(WRITE ${joined} "${page}")
  add_custom_command(OUTPUT ${output} DEPENDS ${inputs} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DNAME=flame_page_template -DINPUT=${joined}
                             -DOUTPUT=${output} -P ${CMAKE_SOURCE_DIR}/cmake/embed.cmake)
  target_sources(sonde_core PRIVATE ${output})
endfunction()

embed_flame_page()
