"""MAP fits, empirical Bayes, ELBOProxy and posterior samples. Nothing here knows any astronomy."""
