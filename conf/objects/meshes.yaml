# Your own OBJ, OFF, STL, PLY, GLB or glTF files. See docs/howto/meshes.md.
_target_: sim.objects.meshes
root: null  # a folder per class, with or without train/ and test/ inside
index: null  # or a table with the columns path, category and optionally split
ignore: []  # files, folders and columns to leave out, such as ["*.fbx",scale]
per_class: null  # at most this many objects of a class
classes: null  # only these, such as [chair,table]
hold_out: true  # false trains on every object, as the paper does
test_share: 0.2  # of each class, where no split is given
dev_share: 0.1  # of each class's other objects
split_seed: 0  # with the objects' names, it decides which are held out; the command's seed does not
exact_shares: false  # true gives each class exactly these shares, but adding objects then moves others
