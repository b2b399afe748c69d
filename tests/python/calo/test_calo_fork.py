"""A child that is forked while another thread uses a geometry can use it too."""

import multiprocessing
import threading

import pytest

from femtobarn import calo


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_during_locator_construction():
    geometry = calo.regular_geometry(2, 256, 256)
    arguments = {**geometry.cells, "neighbours": geometry.neighbours, "energy_unit": "MeV"}
    expected = geometry.locate(1, 0.3, 1.0)

    def locate_cell(new_geometry):
        assert new_geometry.locate(1, 0.3, 1.0) == expected

    for _ in range(4):
        new_geometry = calo.Geometry(
            **arguments
        )  # its first `locate` holds a lock for milliseconds
        thread = threading.Thread(target=locate_cell, args=(new_geometry,))
        child = multiprocessing.get_context("fork").Process(
            target=locate_cell, args=(new_geometry,)
        )
        thread.start()
        thread.join(0.002)
        child.start()
        thread.join()
        child.join(60)
        exit_code = child.exitcode
        child.kill()
        assert exit_code == 0
