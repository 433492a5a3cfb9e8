# Ten classes of generated objects, so that nothing needs downloading.
# They are airplane, ball, bottle, bowl, box, chair, cone, mug, ring and table, with z up. Members of a class differ in
# their proportions and parts.
_target_: sim.objects.shapes
per_class: 40
shape_seed: 0  # another value gives all-new objects
classes: null  # only these, such as [chair,table]
hold_out: true  # false trains on every object, as the paper does
test_share: 0.2  # of each class, where no split is given
dev_share: 0.1  # of each class's other objects
split_seed: 0  # with the objects' names, it decides which are held out; the command's seed does not
exact_shares: false  # true gives each class exactly these shares, but adding objects then moves others
