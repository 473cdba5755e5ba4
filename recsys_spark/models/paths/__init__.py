"""Meta paths: their language, the matrices that they stand for, and the measures along them.

language   "user=item-category-item=user" -> steps
factors    a step -> its matrix, normalised or split by rating level
planner    a chain of matrices -> the two whose product is taken last
similarity a path and a measure -> each object's nearest neighbours
diffusion  PathSim times a dense matrix, without forming PathSim
"""
