"""The compact DART and MgfrOFR: one recurrent network, with two backbones."""
