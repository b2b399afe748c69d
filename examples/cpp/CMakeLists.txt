cmake_minimum_required(VERSION 3.25)
project(femtobarn_example LANGUAGES CXX)

find_package(femtobarn REQUIRED)
add_executable(jpsi_mass jpsi_mass.cpp)
target_link_libraries(jpsi_mass PRIVATE femtobarn::femtobarn)
