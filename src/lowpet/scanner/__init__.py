"""Where things are: rings and crystals, lines of response, time of flight, grids and the patient."""
