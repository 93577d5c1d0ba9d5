"""BI-RADS-Net (Zhang, Vakanski and Xian 2021): the network, its ablations and its claims."""
