"""Times Weir beside its peers, on data that it makes, and checks that their answers agree."""
